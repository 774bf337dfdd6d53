"""Two of devices, bits and a target give the third."""
