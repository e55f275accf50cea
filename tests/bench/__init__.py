"""The benchmark: tfleet against its peers, taking turns on one emulator.

A peer is given the configuration that `tfleet render` prints and a state that tfleet wrote, in a
folder that is already initialised from a local mirror. Every sample is checked in the cloud.
"""
