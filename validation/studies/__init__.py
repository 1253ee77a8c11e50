"""What can be learnt of any model through its back end, with no exact answer to hand."""
