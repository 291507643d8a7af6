// SPDX-License-Identifier: BSD-2-Clause
/* Reads a device's name through its verbs node, whose own name never changes. */
#include "lib/common/device_name.h"

#include <stdio.h>
#include <string.h>

struct device_name device_present_name(const struct ibv_device *device)
{
	char path[sizeof(device->dev_path) + sizeof("/ibdev")];
	struct device_name name;
	FILE *file;

	snprintf(path, sizeof(path), "%s/ibdev", device->dev_path);
	file = fopen(path, "re");
	if (!file || !fgets(name.text, sizeof(name.text), file))
		memcpy(name.text, device->name, sizeof(name.text));
	if (file)
		fclose(file);
	name.text[strcspn(name.text, "\n")] = '\0';
	return name;
}
