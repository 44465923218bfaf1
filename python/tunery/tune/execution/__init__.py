"""What trials ask for, and the controller that schedulers see."""
