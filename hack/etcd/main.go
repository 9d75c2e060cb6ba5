// etcd 3.6 for the tests of streaming lists, which the API server refuses on older versions.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() {
	etcdmain.Main(os.Args)
}
