"""Runs the real tfleet binary against real RabbitMQ, Redis and terraform, and an emulated AWS.

`Services` are started once and shared. Each test gets a `Sandbox` (accounts, state and a
configuration of its own) or a `Fleet` (the same, with a virtual host and a Redis server).
"""
