"""The only way from a worker to the network. It runs in the host, so keys never enter a worker.

A worker's `connect` goes to its supervisor, which asks the worker's `Link` here. The link checks the grants
(`addresses`), opens the connection (`dialing`) and hands the worker the connected socket. Only where a key
may be sent does it stay in the middle (`relay`). Names are looked up over such a connection too (`lookups`).
"""
