"""Live runs: experiments, which inject faults, and watches, which do not.

An experiment file (`spec`) is loaded and validated into a `Plan`. For each run, `repetitions` builds a
`RunSetup` of sources and an injector, and `runner` takes it through its phases while `safety` guards it.
Every live run is a `live.LiveRun`, which records its events. A `session.Session` opens it.
"""
