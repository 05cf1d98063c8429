package watch

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeagent/nodeagent/internal/cluster"
	"github.com/nodeagent/nodeagent/internal/evidence"
	"github.com/nodeagent/nodeagent/internal/kube"
)

// A podSummary stands for a pod in a list, at a hundredth of a large one's size.
type podSummary struct {
	metav1.TypeMeta
	uid types.UID
	pod evidence.Pod
}

func summarise(pod *corev1.Pod) *podSummary {
	return &podSummary{uid: pod.UID, pod: cluster.Summarise(pod)}
}

func (s *podSummary) DeepCopyObject() runtime.Object { return new(*s) }

// listPodSummaries holds one pod at a time, where client-go would hold the whole
// reply three times over. Paging would not help: the API server's cache ignores
// a limit, and etcd would have to read every node's pods.
func listPodSummaries(ctx context.Context, c *kube.Client, options metav1.ListOptions) (runtime.Object, error) {
	body, err := c.CoreV1.Get().Resource("pods").VersionedParams(&options, metav1.ParameterCodec).Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	list := &internalversion.List{}
	list.ListMeta, err = readPodList(body, func(pod *corev1.Pod) { list.Items = append(list.Items, summarise(pod)) })
	if err != nil {
		return nil, fmt.Errorf("the API server's reply cannot be read: %w", err)
	}
	return list, nil
}

// The framing is at https://kubernetes.io/docs/reference/using-api/api-concepts/#protobuf-encoding,
// and the numbers are those of runtime.Unknown's and PodList's fields.
const (
	protobufMagic = "k8s\x00"
	envelopeRaw   = 2
	listMetadata  = 1
	listItems     = 2

	// maxListItem is client-go's own limit for one object in a watch.
	maxListItem = 16 << 20
)

func readPodList(body io.Reader, see func(*corev1.Pod)) (metav1.ListMeta, error) {
	r := bufio.NewReader(body)
	if start, _ := r.Peek(len(protobufMagic)); string(start) != protobufMagic { // An error comes back at the next read.
		return readJSONPodList(r, see)
	}
	for skip := len(protobufMagic); ; {
		if _, err := r.Discard(skip); err != nil {
			return metav1.ListMeta{}, err
		}
		number, size, err := readFieldHead(r)
		if err != nil {
			return metav1.ListMeta{}, err
		}
		if skip = int(size); number == envelopeRaw {
			return readProtobufPodList(&io.LimitedReader{R: r, N: int64(size)}, see)
		}
	}
}

func readProtobufPodList(raw *io.LimitedReader, see func(*corev1.Pod)) (meta metav1.ListMeta, _ error) {
	r := bufio.NewReader(raw)
	var field []byte
	for raw.N > 0 || r.Buffered() > 0 {
		number, size, err := readFieldHead(r)
		if err != nil {
			return meta, err
		}
		if size > maxListItem {
			return meta, fmt.Errorf("a pod is over the limit of %d MiB", maxListItem>>20)
		}
		field = append(field[:0], make([]byte, size)...)
		if _, err := io.ReadFull(r, field); err != nil {
			return meta, err
		}
		switch number {
		case listMetadata:
			err = meta.Unmarshal(field)
		case listItems:
			var pod corev1.Pod
			if err = pod.Unmarshal(field); err == nil {
				see(&pod)
			}
		}
		if err != nil {
			return meta, err
		}
	}
	return meta, nil
}

// readFieldHead reads the number and the size of a field that is a message or a string, as all in these two messages are.
func readFieldHead(r io.ByteReader) (number, size uint64, _ error) {
	const withLength = 2
	tag, err := binary.ReadUvarint(r)
	if err != nil {
		return 0, 0, err
	}
	if tag&7 != withLength {
		return 0, 0, errors.New("it is no list of pods")
	}
	size, err = binary.ReadUvarint(r)
	return tag >> 3, min(size, 1<<40), err
}

// readJSONPodList is for a proxy that answers only in JSON.
func readJSONPodList(r io.Reader, see func(*corev1.Pod)) (meta metav1.ListMeta, _ error) {
	decoder := json.NewDecoder(r)
	if _, err := decoder.Token(); err != nil {
		return meta, err
	}
	for decoder.More() {
		key, err := decoder.Token()
		switch {
		case err != nil:
		case key == "metadata":
			err = decoder.Decode(&meta)
		case key == "items":
			err = readJSONPods(decoder, see)
		default:
			err = decoder.Decode(&json.RawMessage{})
		}
		if err != nil {
			return meta, err
		}
	}
	_, err := decoder.Token()
	return meta, err
}

func readJSONPods(decoder *json.Decoder, see func(*corev1.Pod)) error {
	if start, err := decoder.Token(); err != nil || start == nil {
		return err
	}
	for decoder.More() {
		var pod corev1.Pod
		if err := decoder.Decode(&pod); err != nil {
			return err
		}
		see(&pod)
	}
	_, err := decoder.Token()
	return err
}
