"""The recorder, and what the callbacks share. Users import those from `warehouse.callbacks`."""
