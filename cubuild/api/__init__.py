"""One function for each thing that cubuild does; the command line calls these."""
