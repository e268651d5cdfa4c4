"""Components, the registry and the gate, and running and recording one call."""
