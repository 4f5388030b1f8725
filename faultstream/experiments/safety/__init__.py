"""What keeps an experiment from doing lasting harm.

`guard` decides when a fault must not start or must end at once. `journal` keeps a file for each fault that
may be in place, so that the next run or `faultstream cleanup` can remove what a killed run left behind.
"""
