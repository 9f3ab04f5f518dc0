"""Boosted classifiers of small grey patches, which owe nothing to any data set."""
