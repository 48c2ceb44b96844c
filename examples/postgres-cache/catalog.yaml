# Each process that keeps a cache needs a service and a queue of its own.
queues: [{name: cache}]
services: [{name: Cache, queue: cache}]
