"""Pretrained networks: frames or sentences in, arrays out. They know of no store and no dataset."""
