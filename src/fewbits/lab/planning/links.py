"""The payloads that common links allow."""

# In bytes. The slowest US LoRaWAN rate carries 11, but shares them with the network's commands.
LINKS = {
    "lorawan": 8,
    "lorawan-us": 11,
    "lorawan-eu": 51,
    "sigfox": 12,
    "satellite": 9,
    "satellite-long": 340,
}
