"""The collector: messages in over HTTP and MQTT, kept in SQLite, and results out.

Only `web`, `mqtt` and `server` need the `collector` extra. A database can be read without it.
"""
