"""Numbered messages among four devices on two replicas, while everything that can fail is made to.

    python -m tests.ledger --messages 100000 --faults 200 --seed 1

The seed fixes which faults come in which order; their timing against the traffic is the machine's.
"""
