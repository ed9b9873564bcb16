"""The work behind `unmask batch`."""
