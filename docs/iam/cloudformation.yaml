# `make docs` writes this file from node.json and elastic-ip.json. docs/how-to/iam.md explains it.
---
AWSTemplateFormatVersion: '2010-09-09'
Description: The role, instance profile and launch template of vpcnet.cni nodes.
Parameters:
  ElasticIps:
    Type: String
    Default: 'false'
    AllowedValues:
    - 'false'
    - 'true'
    Description: Whether nodes may give containers the Elastic IPs that have the tag vpcnet:elastic-ip=true.
  Fleet:
    Type: String
    Default: default
    Description: The value of the instances' tag Fleet, by which an inventory can find them.
  ImageId:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Default: /aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64
    Description: The Systems Manager parameter that names the image.
  InstanceType:
    Type: String
    Default: m5.large
    Description: It must suit the image's CPU.
  KeyName:
    Type: String
    Default: ''
    Description: The key pair for SSH, if any.
  SecurityGroupIds:
    Type: List<AWS::EC2::SecurityGroup::Id>
    Description: The primary ENI's security groups, which containers get too.
Conditions:
  InChina:
    Fn::Equals:
    - Ref: AWS::Partition
    - aws-cn
  HasElasticIps:
    Fn::Equals:
    - Ref: ElasticIps
    - 'true'
  HasKey:
    Fn::Not:
    - Fn::Equals:
      - Ref: KeyName
      - ''
Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
        - Effect: Allow
          Principal:
            Service:
              Fn::If:
              - InChina
              - ec2.amazonaws.com.cn
              - ec2.amazonaws.com
          Action: sts:AssumeRole
      Policies:
      - PolicyName: vpcnet
        PolicyDocument:
          Version: '2012-10-17'
          Statement:
          - Sid: Read
            Effect: Allow
            Action:
            - ec2:DescribeInstanceTypes
            - ec2:DescribeNetworkInterfaces
            - ec2:DescribeSecurityGroupVpcAssociations
            - ec2:DescribeSecurityGroups
            - ec2:DescribeSubnets
            - ec2:GetSubnetCidrReservations
            Resource: '*'
          - Sid: CreatePoolEnis
            Effect: Allow
            Action: ec2:CreateNetworkInterface
            Resource:
              Fn::Sub: arn:${AWS::Partition}:ec2:*:*:network-interface/*
            Condition:
              StringEquals:
                aws:RequestTag/vpcnet:owner: pool
              ArnLike:
                ec2:SourceInstanceARN:
                  Fn::Sub: arn:${AWS::Partition}:ec2:*:*:instance/${!aws:RequestTag/vpcnet:instance}
          - Sid: TagAtCreation
            Effect: Allow
            Action: ec2:CreateTags
            Resource:
              Fn::Sub: arn:${AWS::Partition}:ec2:*:*:network-interface/*
            Condition:
              StringEquals:
                ec2:CreateAction: CreateNetworkInterface
          - Sid: UseSubnets
            Effect: Allow
            Action: ec2:CreateNetworkInterface
            Resource:
              Fn::Sub: arn:${AWS::Partition}:ec2:*:*:subnet/*
          - Sid: UseSecurityGroups
            Effect: Allow
            Action:
            - ec2:CreateNetworkInterface
            - ec2:ModifyNetworkInterfaceAttribute
            Resource:
              Fn::Sub: arn:${AWS::Partition}:ec2:*:*:security-group/*
          - Sid: ManagePoolEnis
            Effect: Allow
            Action:
            - ec2:AssignIpv6Addresses
            - ec2:AssignPrivateIpAddresses
            - ec2:AttachNetworkInterface
            - ec2:DeleteNetworkInterface
            - ec2:DetachNetworkInterface
            - ec2:ModifyNetworkInterfaceAttribute
            - ec2:UnassignIpv6Addresses
            - ec2:UnassignPrivateIpAddresses
            Resource:
              Fn::Sub: arn:${AWS::Partition}:ec2:*:*:network-interface/*
            Condition:
              StringEquals:
                aws:ResourceTag/vpcnet:owner: pool
              ArnLike:
                ec2:SourceInstanceARN:
                  Fn::Sub: arn:${AWS::Partition}:ec2:*:*:instance/${!aws:ResourceTag/vpcnet:instance}
          - Sid: RetagPoolEnis
            Effect: Allow
            Action:
            - ec2:CreateTags
            - ec2:DeleteTags
            Resource:
              Fn::Sub: arn:${AWS::Partition}:ec2:*:*:network-interface/*
            Condition:
              StringEquals:
                aws:ResourceTag/vpcnet:owner: pool
              ArnLike:
                ec2:SourceInstanceARN:
                  Fn::Sub: arn:${AWS::Partition}:ec2:*:*:instance/${!aws:ResourceTag/vpcnet:instance}
              ForAllValues:StringNotEqualsIgnoreCase:
                aws:TagKeys:
                - vpcnet:instance
                - vpcnet:owner
                - vpcnet:primary
              'Null':
                aws:TagKeys: 'false'
          - Sid: UseThisInstance
            Effect: Allow
            Action:
            - ec2:AttachNetworkInterface
            - ec2:DetachNetworkInterface
            - ec2:ModifyNetworkInterfaceAttribute
            Resource:
              Fn::Sub: arn:${AWS::Partition}:ec2:*:*:instance/*
            Condition:
              ArnLike:
                ec2:SourceInstanceARN:
                  Fn::Sub: arn:${AWS::Partition}:ec2:*:*:instance/${!ec2:InstanceID}
          - Sid: FillPrimaryEnis
            Effect: Allow
            Action:
            - ec2:AssignIpv6Addresses
            - ec2:AssignPrivateIpAddresses
            - ec2:UnassignIpv6Addresses
            - ec2:UnassignPrivateIpAddresses
            Resource:
              Fn::Sub: arn:${AWS::Partition}:ec2:*:*:network-interface/*
            Condition:
              StringEquals:
                aws:ResourceTag/vpcnet:primary: 'true'
      - Fn::If:
        - HasElasticIps
        - PolicyName: vpcnet-elastic-ip
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
            - Sid: ReadElasticIps
              Effect: Allow
              Action: ec2:DescribeAddresses
              Resource: '*'
            - Sid: UseTaggedElasticIps
              Effect: Allow
              Action: ec2:AssociateAddress
              Resource:
                Fn::Sub: arn:${AWS::Partition}:ec2:*:*:elastic-ip/*
              Condition:
                StringEquals:
                  aws:ResourceTag/vpcnet:elastic-ip: 'true'
            - Sid: AssociateWithPoolEnis
              Effect: Allow
              Action: ec2:AssociateAddress
              Resource:
                Fn::Sub: arn:${AWS::Partition}:ec2:*:*:network-interface/*
              Condition:
                StringEquals:
                  aws:ResourceTag/vpcnet:owner: pool
                ArnLike:
                  ec2:SourceInstanceARN:
                    Fn::Sub: arn:${AWS::Partition}:ec2:*:*:instance/${!aws:ResourceTag/vpcnet:instance}
            - Sid: AssociateWithPrimaryEnis
              Effect: Allow
              Action: ec2:AssociateAddress
              Resource:
                Fn::Sub: arn:${AWS::Partition}:ec2:*:*:network-interface/*
              Condition:
                StringEquals:
                  aws:ResourceTag/vpcnet:primary: 'true'
        - Ref: AWS::NoValue
  InstanceProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles:
      - Ref: Role
  LaunchTemplate:
    Type: AWS::EC2::LaunchTemplate
    Properties:
      LaunchTemplateData:
        ImageId:
          Ref: ImageId
        InstanceType:
          Ref: InstanceType
        KeyName:
          Fn::If:
          - HasKey
          - Ref: KeyName
          - Ref: AWS::NoValue
        SecurityGroupIds:
          Ref: SecurityGroupIds
        IamInstanceProfile:
          Arn:
            Fn::GetAtt:
            - InstanceProfile
            - Arn
        MetadataOptions:
          HttpEndpoint: enabled
          HttpTokens: required
          HttpPutResponseHopLimit: 1
        TagSpecifications:
        - ResourceType: instance
          Tags:
          - Key: Fleet
            Value:
              Ref: Fleet
        - ResourceType: network-interface
          Tags:
          - Key: vpcnet:primary
            Value: 'true'
Outputs:
  LaunchTemplateId:
    Value:
      Ref: LaunchTemplate
  InstanceProfileName:
    Value:
      Ref: InstanceProfile
  RoleName:
    Value:
      Ref: Role
