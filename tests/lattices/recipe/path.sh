export PATH=$PWD/utils:$PATH
