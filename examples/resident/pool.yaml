  # A pool whose cells each start resident.py before they are claimed. To try it, from this folder:
  #
  #   ampoule init ~/primes
  #   sed "s|HERE|$PWD|" pool.yaml >> ~/primes/ampoule.yaml
  #   ampoule serve --config ~/primes/ampoule.yaml &
  #   AMPOULE_URL=http://127.0.0.1:3217 AMPOULE_TOKEN_FILE=~/primes/default.token ./ask.py 1000000
  - name: primes
    tenant: default
    provider: local
    target: 2
    mounts: ["HERE"]
    resident: [python3, "HERE/resident.py"]
