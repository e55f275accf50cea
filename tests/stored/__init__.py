"""What a release of tfleet stores: saved as text under tests/fixtures, and loaded again.

`make` runs a binary and saves its data. `snapshot` reads and writes the files, `recorder` keeps
the objects in AWS, and `setup` has the configuration and the resources that both sides use.
"""
