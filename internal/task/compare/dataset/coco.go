package dataset

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/feedtune/feedtune/internal/base/textfile"
)

type cocoInstances struct {
	Images []struct {
		ID   int64
		File string `json:"file_name"`
	}
	Annotations []struct {
		Image    int64 `json:"image_id"`
		Category int   `json:"category_id"`
		Area     float64
	}
	Categories []struct {
		ID   int
		Name string
	}
}

// coco labels each image with the category of its largest object, and leaves out those without any.
func coco(root string) (*Dataset, error) {
	root, _ = filepath.Abs(root)
	for _, split := range []string{"train2017", "train2014", "val2017", "val2014"} {
		annotations := filepath.Join(root, "annotations", "instances_"+split+".json")
		for _, images := range []string{filepath.Join(root, split), filepath.Join(root, "images", split)} {
			if _, err := os.Stat(images); err == nil {
				return readCOCO(annotations, images)
			}
		}
	}
	return nil, fmt.Errorf("%s has no train2017 or val2017; give --from the folder that holds one of them, and "+
		"annotations/instances_train2017.json", root)
}

func readCOCO(annotations, images string) (*Dataset, error) {
	text, err := textfile.ReadBytes(annotations, 2<<30)
	if err != nil {
		return nil, fmt.Errorf("COCO's annotations: %w", err)
	}
	var instances cocoInstances
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &instances); err != nil {
		return nil, fmt.Errorf("%s: %w; unpack the annotations again", annotations, err)
	}
	d := &Dataset{Name: COCO, Side: imageNetSide}
	labelOf, labels, areas := map[int]int{}, map[int64]int{}, map[int64]float64{}
	for label, category := range instances.Categories {
		labelOf[category.ID], d.Classes = label, append(d.Classes, category.Name)
	}
	for _, object := range instances.Annotations {
		if label, known := labelOf[object.Category]; known && object.Area >= areas[object.Image] {
			labels[object.Image], areas[object.Image] = label, object.Area
		}
	}
	for _, picture := range instances.Images {
		if label, has := labels[picture.ID]; has {
			if err := d.addFile(filepath.Join(images, filepath.Base(picture.File)), label); err != nil {
				return nil, fmt.Errorf("the annotations name an image that is missing: %w; unpack all of %s", err,
					filepath.Base(images))
			}
		}
	}
	if len(d.samples) == 0 {
		return nil,
			fmt.Errorf("%s has no image with an object; it must be one of COCO's files of instances", annotations)
	}
	return d, nil
}
