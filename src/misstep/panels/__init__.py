"""A panel: one verdict from several judges, fitted to labels and tested out of fold."""
