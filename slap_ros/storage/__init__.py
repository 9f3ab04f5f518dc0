"""The work folder: frames, annotations, versions, logs, expiry and budgets."""
