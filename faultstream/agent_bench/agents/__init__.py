"""The agents that the bench can test: a user's command, a model that calls tools, and scripted controls."""
