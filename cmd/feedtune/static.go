//go:build static

//go:debug netdns=go

package main

// A static binary cannot load the system's resolver, so it takes Go's own, which reads /etc/hosts and asks DNS.
