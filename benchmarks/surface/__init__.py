"""Every public feature through each interface, cold and warm, beside its nearest peer."""
