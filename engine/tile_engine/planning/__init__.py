"""From a definition and a partitioning to a schedule, and from that and the sizes to a plan."""
