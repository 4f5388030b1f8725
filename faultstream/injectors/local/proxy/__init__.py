"""Loopback proxies, through which network and HTTP faults reach a service's traffic.

`holder` starts them in a child process, `server`, which takes plans on a Unix socket. A `relay` carries one
connection, and asks the proxy's `conditions` what to do with each request and reply.
"""
