"""Plan a sweep's missing runs, and work through them on threads, devices and hosts."""
