"""What both jobs share: specs, messages, tallies and errors. It knows no particular protocol."""
