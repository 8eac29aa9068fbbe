"""The linear TD family. Each is a step as `custom` takes one; assembly.py makes it a method."""
