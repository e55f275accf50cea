import sys

from emulator.server import serve

serve(port=int(sys.argv[1]))
