# Fitted constants; base.yaml defines them.
version: 1
