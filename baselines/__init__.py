"""Reimplementations of the two methods that D3M was compared with. `docs/methods.md` lists the departures."""
