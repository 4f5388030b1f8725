"""The kinds of `base.Agent`: the user's command, a model in a tool-calling loop, and scripted controls."""
