"""Nodes that are virtual machines, for what a namespace lacks: udev, permanent MACs, and a disk that can lose data."""
