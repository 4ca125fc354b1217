"""The parts that several back ends' adapters share."""
