from ptc_ssh.cli import main

main()
