package watch

import (
	"bytes"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

func TestAListThatIsCutOffIsNeverTakenForFewerPods(t *testing.T) {
	list := &corev1.PodList{
		TypeMeta: metav1.TypeMeta{Kind: "PodList", APIVersion: "v1"}, ListMeta: metav1.ListMeta{ResourceVersion: "7"},
		Items: []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, {ObjectMeta: metav1.ObjectMeta{Name: "b"}}},
	}
	scheme := runtime.NewScheme()
	packed, err := runtime.Encode(protobuf.NewSerializer(scheme, scheme), list)
	if err != nil {
		t.Fatal(err)
	}
	const plain = `{"kind":"PodList","metadata":{"resourceVersion":"7"},"items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}]}`
	for _, reply := range [][]byte{packed, []byte(plain)} {
		for length := range len(reply) + 1 {
			var names []string
			meta, err := readPodList(bytes.NewReader(reply[:length]), func(pod *corev1.Pod) { names = append(names, pod.Name) })
			whole := meta.ResourceVersion == "7" && slices.Equal(names, []string{"a", "b"})
			if err == nil && !whole || err != nil && length == len(reply) {
				t.Errorf("%q: got %v at %q, %v", reply[:length], names, meta.ResourceVersion, err)
			}
		}
	}
}
