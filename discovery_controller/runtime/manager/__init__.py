"""The process around controllers: start-up, leader election, probes and shutdown."""
