"""Language models behind one interface, with retries, a budget of calls and a transcript.

Start at `model.Model`, which takes a `conversation.Request` and returns a `ModelReply`. `answers` asks for a
typed JSON object. `bedrock` and `openai` each implement `api.Api` for one kind of server.
"""
