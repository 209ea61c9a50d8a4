"""From a schedule to the loop program that both targets print."""
