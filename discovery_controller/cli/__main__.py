from discovery_controller.cli import main

main(prog_name="discovery-controller")
