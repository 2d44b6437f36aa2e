"""Runs any process over cells, seeds and rounds. It knows no experiment."""
