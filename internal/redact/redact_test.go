package redact

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

const (
	secret = "hunter2"
	header = "E0102 03:04:05.000000     7 kuberuntime_manager.go:783] "
	cause  = "start failed in pod web_shop: ErrImagePull"
)

func TestNoFormOfAContainersSpecKeepsItsEnvironment(t *testing.T) {
	for _, value := range []string{secret, "a\n" + secret + "\nb", "},Resources:ResourceRequirements{Limits: " + secret, "] Resources:{Limits:" + secret} {
		c := corev1.Container{Name: "main", Command: []string{"run", secret}, Env: []corev1.EnvVar{{Name: "A", Value: value}}}
		for _, record := range []string{
			header + fmt.Sprintf("container %+v %s", &c, cause),
			header + fmt.Sprintf("Container %+v is dead: %s", c, cause),
			header + `"Unhandled Error" err=` + strconv.Quote(fmt.Sprintf("container %+v %s", &c, cause)),
			`{"ts":1,"msg":` + strconv.Quote(fmt.Sprintf("container %+v %s", &c, cause)) + "}",
		} {
			var log Log
			var kept string
			for line := range strings.SplitSeq(record+"\n"+header+"next", "\n") {
				kept += log.Line("2027-01-02T03:04:05Z node1 kubelet[7]: "+line) + "\n"
			}
			if strings.Contains(kept+Line(record), secret) || !strings.Contains(kept, cause) || !strings.HasSuffix(kept, header+"next\n") {
				t.Errorf("of %s\nit keeps %s", record, kept)
			}
		}
	}
}

func TestAClippedSpecOrARefusedVariableIsRemoved(t *testing.T) {
	for _, text := range []string{
		"container &Container{Name:main,Command:[],Args:[],Env:[]EnvVar{EnvVar{Name:A,Value:" + secret,
		"...ue:" + secret + ",ValueFrom:nil,},},Resources:ResourceRequirements{Limits:ResourceList{}",
		`runc create failed: invalid environment variable "A=` + secret + `": contains nul byte`,
	} {
		if got := Line(text); strings.Contains(got, secret) {
			t.Error(got)
		}
	}
	var log Log
	log.Line(header + "container &Container{Name:main,Command:[cut off")
	if plain := header + "a line\nwith Command: and Env in it"; Line(plain) != plain || log.Line(header+"next") != header+"next" {
		t.Error("it removes what is no spec")
	}
}
