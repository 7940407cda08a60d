"""What users have on disk must open, whole, in every later version.

Each archive here holds two device homes and a broker's data, as one released version wrote them. Never
change one: when a format changes, add another with `python -m tests.stored.make NAME`. Their keys are
throwaways that belong to no real device.
"""
