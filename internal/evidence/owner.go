package evidence

import "strings"

// OwnerByName guesses a pod's workload from its name, by dropping the hashes
// and numbers that controllers add.
func OwnerByName(namespace, name string) string { return namespace + "/" + WorkloadByName(name) }

// WorkloadByName is OwnerByName without the namespace.
func WorkloadByName(name string) string {
	for range 2 {
		at := strings.LastIndexByte(name, '-')
		if at <= 0 || !generated(name[at+1:]) {
			break
		}
		name = name[:at]
	}
	return name
}

func generated(part string) bool {
	const random = "bcdfghjklmnpqrstvwxz2456789" // No vowels, so that it spells no words.
	return strings.Trim(part, "0123456789") == "" || len(part) >= 5 && len(part) <= 10 && strings.Trim(part, random) == ""
}

// StaticUID reports whether a UID has the form that the kubelet gives a static pod.
func StaticUID(uid string) bool { return len(uid) == 32 && strings.Trim(uid, "0123456789abcdef") == "" }
