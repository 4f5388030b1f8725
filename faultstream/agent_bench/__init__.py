"""The agent bench, which measures how an LLM agent copes with faults in the services that it calls.

`grid` lists the runs. Each run gives an agent (`agents`) a `job`, whose `database` it reaches through the
fault proxy and HTTP `services`, and then grades the final data. `folder` stores the judged runs, and `page`
reports them. Start with `runner.Bench`. `judging` also works on a user's own logs.
"""
