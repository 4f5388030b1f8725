"""Who does the jobs: the user's command, a model in a tool-calling loop, or a script."""
