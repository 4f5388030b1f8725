"""Load from wrk or wrk2, as a local process (`producer`) or a Kubernetes Job (`job`).

wrk reports only when it ends, so the load is a series of short runs, called slices. `command` builds a
slice's command line, `report` parses what wrk prints, `outcome` accounts for the requests that the report
leaves out, and `slices` turns the results into one frame a step.
"""
