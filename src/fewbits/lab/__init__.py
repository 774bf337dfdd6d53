"""Planning, simulation and replay: what to expect before a fleet is deployed."""
